# Ray's cluster launcher, for RTX 2080 Ti machines on a private network. See docs/deployment.md.
# Put in your own addresses (the head's stands in two places) and account. Run `ray up` from the repository's root.
cluster_name: mmt-ray
auth_mode: token # `ray up` copies your token to every node

provider:
  type: local
  head_ip: 10.0.0.10
  worker_ips: [10.0.0.11, 10.0.0.12, 10.0.0.13]

auth:
  ssh_user: mmt
  ssh_private_key: ~/.ssh/mmt-ray # copied to the head, which starts the workers

file_mounts:
  ~/mmt-ray/dist: ./dist
  ~/mmt-ray/constraints.txt: ./constraints.txt

setup_commands:
  # uv finds or downloads Python 3.14, whatever the machine's python3 is.
  - python3 -m venv ~/mmt-ray/uv && ~/mmt-ray/uv/bin/pip install uv
  - ~/mmt-ray/uv/bin/uv venv --python 3.14 --seed --allow-existing ~/mmt-ray/venv
  - >-
    ~/mmt-ray/venv/bin/pip install --constraint ~/mmt-ray/constraints.txt
    "$(ls -t ~/mmt-ray/dist/mmt_ray-*.whl | head -n 1)[postgres]"
  # The launcher runs `ray`, and jobs run `python`, by name.
  - grep -q mmt-ray/venv ~/.bashrc || echo '. ~/mmt-ray/venv/bin/activate' >> ~/.bashrc

# Each machine keeps PGPASSWORD and the AWS_* keys in its own ~/.mmt-ray.env. Without that file Ray does not start.
# Ray counts the cards itself. The ports are fixed so that a firewall can name them.
head_start_ray_commands:
  - ray stop
  - >-
    set -a && . ~/.mmt-ray.env && set +a && ulimit -n "$(ulimit -Hn)" &&
    AWS_EC2_METADATA_DISABLED=true RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
    ray start --head --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
    --node-ip-address=10.0.0.10 --port=6379 --dashboard-host=127.0.0.1 --dashboard-port=8265
    --node-manager-port=6380 --object-manager-port=6381 --runtime-env-agent-port=6382
    --dashboard-agent-grpc-port=6383 --dashboard-agent-listen-port=52365 --metrics-export-port=8080
    --min-worker-port=10002 --max-worker-port=10999

worker_start_ray_commands:
  - ray stop
  - >-
    set -a && . ~/.mmt-ray.env && set +a && ulimit -n "$(ulimit -Hn)" &&
    AWS_EC2_METADATA_DISABLED=true RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
    ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
    --node-manager-port=6380 --object-manager-port=6381 --runtime-env-agent-port=6382
    --dashboard-agent-grpc-port=6383 --dashboard-agent-listen-port=52365 --metrics-export-port=8080
    --min-worker-port=10002 --max-worker-port=10999
