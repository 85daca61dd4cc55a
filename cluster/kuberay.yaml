# A Ray cluster for the KubeRay operator, with one card for each worker. See docs/deployment.md.
# Put in your own image, and make the Secret `mmt-ray` first.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: mmt-ray
spec:
  rayVersion: 2.61.0
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams:
      num-cpus: "0" # the head runs drivers, and no trials
      dashboard-host: 127.0.0.1 # `kubectl port-forward` reaches it
    template:
      spec:
        automountServiceAccountToken: false
        containers:
          - name: head
            image: &image registry.example.com/mmt-ray:1
            securityContext: &unprivileged
              runAsNonRoot: true
              allowPrivilegeEscalation: false
              capabilities: {drop: [ALL]}
              seccompProfile: {type: RuntimeDefault}
            # Not envFrom: the init container that KubeRay adds to a worker needs the token, and is given `env`.
            env: &environment
              - {name: RAY_AUTH_MODE, value: token}
              - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
              - {name: AWS_EC2_METADATA_DISABLED, value: "true"}
              - name: RAY_AUTH_TOKEN
                valueFrom: {secretKeyRef: {name: mmt-ray, key: RAY_AUTH_TOKEN}}
              - name: PGPASSWORD
                valueFrom: {secretKeyRef: {name: mmt-ray, key: PGPASSWORD}}
              - name: AWS_ACCESS_KEY_ID
                valueFrom: {secretKeyRef: {name: mmt-ray, key: AWS_ACCESS_KEY_ID}}
              - name: AWS_SECRET_ACCESS_KEY
                valueFrom: {secretKeyRef: {name: mmt-ray, key: AWS_SECRET_ACCESS_KEY}}
            ports:
              - {name: gcs-server, containerPort: 6379}
              - {name: dashboard, containerPort: 8265}
              - {name: metrics, containerPort: 8080}
            resources:
              limits: {cpu: "4", memory: 16Gi}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 4
      minReplicas: 1
      maxReplicas: 64
      rayStartParams: {}
      template:
        spec:
          automountServiceAccountToken: false
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: worker
              image: *image
              securityContext: *unprivileged
              env: *environment
              ports:
                - {name: metrics, containerPort: 8080}
              resources:
                limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
---
# Only the cluster's own pods may connect to its pods.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: mmt-ray
spec:
  podSelector:
    matchLabels: {ray.io/cluster: mmt-ray}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {ray.io/cluster: mmt-ray}
