# @package _global_
# Band similarity over ten linear models fitted by particle swarms, after Yilmaz et al. (2024).
model:
  _target_: nfs_torch.estimators.band_similarity.BandSimilarityRegressor
