# The starter weights for SSTNet: generated rooms, from geometry alone.
# The furniture is Debian's: sudo apt-get install sweethome3d-furniture
dataset:
  name: GeneratedRooms
  furniture: /usr/share/sweethome3d/furniture
  train_rooms: 560
  val_rooms: 6
  test_rooms: 20
  resolution: 0.03
  clouds: 0.15
  takes: 7
  scanners: [headset, camera, camera, headset, camera, phone, camera,
             headset, camera, camera, headset, laser, camera, phone]

model:
  name: SSTNet
  voxel_size: 0.07
  widths: [32, 32, 64, 96, 96]
  blocks: 1
  color: false
  positions: local
  balance_classes: 0.3
  split_widths: [128, 128]
  clique_widths: [64, 64]
  min_proposal_points: 15
  min_instance_points: 30
  split_from: 0.55
  score_from: 0.8
  superpoints:
    source: computed
    k: 0.01
    min_size: 8
  prepare:
    frame: room
    voxel_size: 0.05
    max_edge: 0.08
    upright: true
  augment:
    tilt: 0.015
    flip: true
    stretch: 0.12
    shift: 0.03
    jitter: 0.001
    ripple: 0.016
    max_vertices: 15000

pipeline:
  name: InstanceSegmentation
  max_epoch: 9
  batch_size: 4
  optimizer: muon
  learning_rate: 0.006
  weight_decay: 0.05
  schedule: linear
  warmup: 0.03
  clip_norm: 2
  settle_norms: true
  val_every: 3
  main_log_dir: ./logs/starter
