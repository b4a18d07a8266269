# What `nfs sweep` adds to the settings of `nfs train`.
samples: null # how many settings to draw; null runs the whole grid
sampler: random # or tpe, which draws more settings near those that validated well
batch: null # how many settings tpe tries at a time; null means an eighth of the samples
sampling_seed: 0
keep: 5 # the best settings, whose forecasts go into predictions.csv and the report
