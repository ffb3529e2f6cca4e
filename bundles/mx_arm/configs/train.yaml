# MX-ARM with our recipe: trains on every view, and diagnoses from the main one.

# What to read and where to write. Give these on the command line or in a study file.
cohort: null
output_dir: null
dataset_dir: null       # Paths in the table are relative to it. By default, the table's own folder.
title: null

# Columns of the cohort table.
subject: subject
task: classification    # Or regression, or survival.
label: label            # The diagnosis, the number, or the time.
event: null             # For survival: 1 where the event was seen, and 0 where follow-up ended.
site: null
positive: null          # The label that means disease. Needed for two classes, unless they are 0 and 1.
covariates: []          # For the covariates-only baseline, such as [age, sex].
confounds: []           # Their effect is removed from every view, inside each training fold.
covariate_view: {modality: tabular}
exclude: []
missing: null           # Values that mean a gap, such as [-9999, -4].

# A study file replaces these whole. An optional view is left out when the table has no such column.
views:
  pet: {modality: pet, connectome: kl, optional: true}
  bold: {modality: bold, connectome: pearson, optional: true}
  asl: {modality: asl, connectome: kl, optional: true}
main_view: null         # One or more. By default pet, or the only view.
atlas: [schaefer400, cerebra_deep]   # Cortex and deep nuclei. A study's own atlas replaces both.
harmonise: null         # combat
preserve: []            # Columns whose effect ComBat keeps, such as [age, sex].

folds: 5                # Or a column, such as site.
split: null             # One split in place of folds, such as [6, 1, 3].
repeats: 1
seed: 0
cross_validate: true
permutations: 0
operating_point: null   # Such as {sensitivity: 0.9}.
correct_gap: false      # For brain age: take the trend over age out of the gap.

model: {name: mx_arm}   # For its settings, run: neurobraid plugins mx_arm
losses: {}              # Laid over the model's own: {classification: 1, alignment: 0.1, reconstruction: 0.1}
search: {}              # Settings to try inside each training fold, such as {learning_rate: [0.001, 0.0001]}.
baselines: [linear, svm, covariates, ablations]
epochs: null            # At most. The model has its own default.
init_from: null

# MONAI components, such as {_target_: torch.optim.SGD, _mode_: callable, lr: 0.01}. By default, the model's own.
optimizer: null
lr_scheduler: null
handlers: []            # Such as [{_target_: StatsHandler}].

device: null            # A GPU, where there is one.
bfloat16: null
workers: null
scheduler: null         # A Dask scheduler's address.
cache_dir: null
overwrite: false

study:
  _target_: neurobraid.Study
  cohort: "@cohort"
  dataset_dir: "@dataset_dir"
  subject: "@subject"
  label: "@label"
  event: "@event"
  site: "@site"
  task: "@task"
  positive: "@positive"
  exclude: "@exclude"
  missing: "@missing"
  views: "@views"
  main_view: "@main_view"
  atlas: "@atlas"
  harmonise: "@harmonise"
  preserve: "@preserve"
  confounds: "@confounds"
  covariates: "@covariates"
  covariate_view: "@covariate_view"
  folds: "@folds"
  split: "@split"
  repeats: "@repeats"
  seed: "@seed"
  cross_validate: "@cross_validate"
  permutations: "@permutations"
  operating_point: "@operating_point"
  correct_gap: "@correct_gap"
  model: "@model"
  search: "@search"
  losses: "@losses"
  optimizer: "@optimizer"
  lr_scheduler: "@lr_scheduler"
  handlers: "@handlers"
  epochs: "@epochs"
  init_from: "@init_from"
  baselines: "@baselines"
  title: "@title"
  device: "@device"
  bfloat16: "@bfloat16"
  workers: "@workers"
  scheduler: "@scheduler"
  cache_dir: "@cache_dir"
  overwrite: "@overwrite"
  output_dir: "@output_dir"

# This is $@study.run(), with a guard that refuses mistyped keys and keeps names as they were typed.
run:
  - _target_: neurobraid.workflows.train
