# A Ray cluster on AWS: a CPU head, and spot GPU workers that come and go with the grid.
# docs/cluster.md goes from here to a CSV. Change the lines marked CHANGE, then, in a clone:
#     python -m build --wheel && ray up cluster.yaml
cluster_name: dabench
max_workers: 8
idle_timeout_minutes: 5
auth_mode: token

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false  # a spot instance cannot be stopped
  # Ray's own security group lets in the cluster's nodes and SSH, and nothing else.

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # it plans and ranks, and never trains
    node_config:
      InstanceType: m6i.xlarge
      ImageId: &image ami-00000000000000000  # CHANGE: Ubuntu 24.04 with NVIDIA's driver
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 300, VolumeType: gp3}}
  gpu_spot:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 48, GPU: 4}
    node_config:
      InstanceType: g5.12xlarge
      ImageId: *image
      BlockDeviceMappings: *disk
      InstanceMarketOptions: {MarketType: spot}
      # CHANGE: a role that may read and write the bucket, so that no key is ever copied.
      IamInstanceProfile: {Name: dabench-worker}

file_mounts:
  ~/dist: ./dist

setup_commands:
  - sudo apt-get update -q && sudo apt-get install -qy python3-venv
  - python3 -m venv ~/env && ~/env/bin/pip install -q "$(ls -t ~/dist/*.whl | head -1)[cluster]"
  - |  # CHANGE: your bucket, which is the storage that all nodes share
    cat > ~/dabench.env <<'END'
    export DABENCH_WORKSPACE=s3://my-bucket/dabench/runs
    export DABENCH_DATA=s3://my-bucket/dabench/data
    export PATH=~/env/bin:$PATH
    export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=file:///disabled
    END
  - grep -q dabench.env ~/.bashrc || echo '. ~/dabench.env' >> ~/.bashrc

head_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
