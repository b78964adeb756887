/* `saccade-collector migrate`. Returns the exit status. */
#pragma once

int migrate_main(int argc, char **argv);
