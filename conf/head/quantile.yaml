head: quantile
