# The published recipe. Lay it over train.yaml, and a study file over both.
model:
  name: cross_view_gat
  linear_path: false
  encoder: resnet18
  encoder_stages: 4
  tune_encoder: true
  learning_rate: 1.0e-3
  weight_decay: 0
  patience: null
  whole_fold: false
  input_noise: 0
# (1 - beta), beta and 1, with beta = 0.4.
losses:
  classification: 0.6
  contrastive: {weight: 0.4, margin: 0.03}
  diagonal: 1
epochs: 300
