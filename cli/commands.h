/* Each takes the arguments from the command's name on, and returns the exit status. */
#pragma once

#define DEFAULT_RECORDING "saccade.sacc"

int record_main(int argc, char **argv);
int report_main(int argc, char **argv);
int diff_main(int argc, char **argv);
int stat_main(int argc, char **argv);
int calibrate_main(int argc, char **argv);
int top_main(int argc, char **argv);
int overhead_main(int argc, char **argv);
int labels_main(int argc, char **argv);
int fleet_main(int argc, char **argv);
int config_main(int argc, char **argv);
int symbols_main(int argc, char **argv);
int metrics_main(int argc, char **argv);
int doctor_main(int argc, char **argv);
