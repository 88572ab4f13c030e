# For KubeRay 1.6 or later. Set the image and the bucket, and make the two secrets first:
#   kubectl create secret generic archive-restore-ray --from-file=auth_token=deploy/secrets/ray_token
#   kubectl create secret generic archive-restore-s3 --from-env-file=FILE   # AWS_ACCESS_KEY_ID and the like
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: archive-restore
spec:
  entrypoint: archive-restore restore s3://museum/scans --archive s3://museum/archive --out s3://museum/restored
  runtimeEnvYAML: |
    env_vars:
      ARCHIVE_RESTORE_GPU_SHARE: "0.5"
      AWS_MAX_ATTEMPTS: "10"
      RAY_task_oom_retries: "4"
  backoffLimit: 2  # each attempt resumes
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 120  # time for a last scrape
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token, secretName: archive-restore-ray}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 120}
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          restartPolicy: Never
          securityContext: {runAsNonRoot: true}
          containers:
            - name: ray-head
              image: archive-restore:0.3.0
              envFrom: [{secretRef: {name: archive-restore-s3}}]
              resources:
                requests: {cpu: "2", memory: 16Gi}
                limits: {memory: 16Gi}
    workerGroupSpecs:
      - groupName: cpu
        replicas: 1
        minReplicas: 1
        maxReplicas: 16
        rayStartParams: {}
        template:
          spec:
            restartPolicy: Never
            securityContext: {runAsNonRoot: true}
            containers:
              - name: ray-worker
                image: archive-restore:0.3.0
                envFrom: [{secretRef: {name: archive-restore-s3}}]
                resources:
                  limits: {cpu: "8", memory: 24Gi}
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {num-cpus: "0"}  # only the encoder runs here, so the node goes when embedding ends
        template:
          spec:
            restartPolicy: Never
            securityContext: {runAsNonRoot: true}
            containers:
              - name: ray-worker
                image: archive-restore:0.3.0
                envFrom: [{secretRef: {name: archive-restore-s3}}]
                resources:
                  limits: {cpu: "6", memory: 24Gi, nvidia.com/gpu: "1"}
