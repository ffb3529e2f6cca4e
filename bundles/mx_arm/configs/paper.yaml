# The published recipe. Lay it over train.yaml, and a study file over both.
# The paper used one split; add `split: [6, 1, 3]` to your study for that.
model:
  name: mx_arm
  linear_path: false
  centre: false
  residual: false
  region_readout: false
  adapter_layers: 3
  experts: 12
  decoder_experts: 3
  latent_size: 128
  learning_rate: 5.0e-5
  weight_decay: 0
  batch_size: 36
  # The paper does not give these.
  expert_width: 64
  encoder_layers: 2
  heads: 4
  patience: 20
losses: {classification: 1, alignment: 1, reconstruction: 1}
epochs: 200
atlas: schaefer400
