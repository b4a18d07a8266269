# Arguments of Lightning's Trainer. Null leaves one to the package. Add any other with a plus,
# as in +trainer.max_time=00:01:00:00.
precision: null # bf16-mixed runs a network's products in bfloat16; solves stay in float64
devices: null # how many processes on each machine share one fit, with one GPU each if there are any
num_nodes: null # how many machines do
strategy: null # ddp, which several devices or nodes imply
