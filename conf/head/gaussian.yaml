head: gaussian
