# Continues from the starter weights, or from any --ckpt_path, on your own scans and classes.
# The network's settings come from the checkpoint.
dataset:
  name: ScanFolder
  dataset_path:

model:
  name: SSTNet
  start_from: sstnet
  split_from: 0  # every stage is trained already
  score_from: 0

pipeline:
  name: InstanceSegmentation
  max_epoch: 50
  batch_size: 3
  optimizer: muon
  learning_rate: 0.003
  weight_decay: 0.05
  schedule: linear
  warmup: 0.03
  clip_norm: 2
  settle_norms: true
  val_every: 5
  main_log_dir: ./logs/finetune
