# No logger. The losses still go to losses.csv in the run folder.
{}
