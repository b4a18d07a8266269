# What `nfs sweep` adds to the settings of `nfs train`.
samples: null # how many settings to draw at random; null runs the whole grid
sampling_seed: 0
keep: 5 # the best settings, whose forecasts go into predictions.csv and the report
