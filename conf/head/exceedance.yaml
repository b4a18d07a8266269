head: exceedance
loss: mse
threshold: null # in the units of the target; null means its 95th percentile in training
