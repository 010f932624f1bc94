# A Ray cluster on Kubernetes: a CPU head, and GPU workers that come and go with the grid.
# It needs KubeRay 1.5.1 or later. docs/cluster.md shows how to build the image and run a grid.
# Change the lines marked CHANGE, then: kubectl apply -f kuberay.yaml
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: dabench
spec:
  rayVersion: "2.61.0"  # CHANGE: to the Ray in your image
  authOptions: {mode: token}
  enableInTreeAutoscaling: true
  autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}

  headGroupSpec:
    rayStartParams: {num-cpus: "0"}  # it plans and ranks, and never trains
    template:
      spec:
        restartPolicy: Never
        containers:
          - name: head
            # CHANGE: your image. A digest, unlike a tag, gives every pod the same versions.
            image: &image registry.example.com/dabench@sha256:0000000000000000000000000000000000000000000000000000000000000000
            env: &env
              - {name: DABENCH_WORKSPACE, value: "s3://my-bucket/dabench/runs"}  # CHANGE
              - {name: DABENCH_DATA, value: "s3://my-bucket/dabench/data"}  # CHANGE
              - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
              - {name: RAY_USAGE_STATS_REPORT_URL, value: "file:///disabled"}
              # Without `video`, a pod lacks the library of the GPU's JPEG decoder.
              - {name: NVIDIA_DRIVER_CAPABILITIES, value: "compute,utility,video"}
            envFrom: &credentials
              - secretRef: {name: dabench-s3}  # CHANGE: a secret that holds the AWS_… variables
            resources:
              # The head downloads and prepares the data, and each worker keeps a copy of it.
              limits: {cpu: "4", memory: 16Gi, ephemeral-storage: 100Gi}

  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      rayStartParams: {}
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: worker
              image: *image
              env: *env
              envFrom: *credentials
              resources:
                # CHANGE: to fit one node
                limits: {cpu: "16", memory: 64Gi, nvidia.com/gpu: "4", ephemeral-storage: 50Gi}
