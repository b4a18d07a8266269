# What `nfs benchmark` adds to the settings of `nfs train`.
models: [tsk, anfis, mamdani, lstm, cnn, attention]
seeds: 3
trials: 3 # candidates for each model: its defaults, then the first entries of its `search`
