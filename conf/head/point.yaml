head: point
loss: mse # or mae, nse, kge
