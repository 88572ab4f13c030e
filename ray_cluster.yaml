# An autoscaling cluster on AWS: `ray up ray_cluster.yaml`, from a machine inside the VPC.
# That machine needs `pip install 'archive-restore[aws]'`.
# Replace each CHANGE-ME first; docs/operations.md says with what. No node gets a public address.
cluster_name: archive-restore
max_workers: 20
upscaling_speed: 1.0
idle_timeout_minutes: 3

docker:
  image: CHANGE-ME/archive-restore:0.3.0
  container_name: ray
  run_options:
    - --ulimit nofile=65536:65536
    # On a node with a GPU the launcher picks NVIDIA's runtime, which shows the container none without this.
    - --env NVIDIA_VISIBLE_DEVICES=all

provider:
  type: aws
  region: eu-west-1
  use_internal_ips: true
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # it holds the driver
    node_config:
      InstanceType: m7i.xlarge
      <<: &private
        ImageId: CHANGE-ME  # with NVIDIA's driver 580 or later; Ray's default image is too old for torch's CUDA 13
        IamInstanceProfile: {Name: CHANGE-ME}
        MetadataOptions: {HttpTokens: required, HttpPutResponseHopLimit: 2}
        NetworkInterfaces:
          - {DeviceIndex: 0, AssociatePublicIpAddress: false, SubnetId: CHANGE-ME, Groups: [CHANGE-ME]}
        BlockDeviceMappings:
          - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 150, VolumeType: gp3, Encrypted: true}}
  cpu-spot:
    min_workers: 0
    max_workers: 16
    resources: {}
    node_config:
      <<: *private
      InstanceType: m7a.4xlarge
      InstanceMarketOptions: {MarketType: spot}
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 0, GPU: 1}  # only the encoder runs here, so the node goes when embedding ends
    node_config:
      <<: *private
      InstanceType: g6.2xlarge

# The launcher copies the token of `ray get-auth-token --generate` to the nodes.
auth_mode: token
setup_commands: []  # the image has everything
head_setup_commands: []
# The launcher runs these again on every `ray up`, and to recover a worker, so each first stops what is running.
head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --metrics-export-port=8080 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --metrics-export-port=8080
