#pragma once

/* saccade-collector backup. Returns the exit status. */
int backup_main(int argc, char **argv);
