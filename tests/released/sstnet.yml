dataset:
  name: ScanFolder
model:
  name: SSTNet
  voxel_size: 0.1
  widths: [4]
  blocks: 1
  split_widths: [8]
  clique_widths: [8]
  score_net: false
  min_proposal_points: 5
  min_instance_points: 5
  superpoints:
    min_size: 5
pipeline:
  name: InstanceSegmentation
  max_epoch: 20
  batch_size: 1
  learning_rate: 0.02
  val_every: 10
  num_workers: 0
