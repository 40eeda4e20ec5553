# UNTRIED: this has not been run on Kubernetes.
# It needs the KubeRay operator, an image with graphrec[tune], and a ReadWriteMany claim `shared`.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: graphrec-tune
spec:
  entrypoint: graphrec tune /shared/events.parquet -o /shared/model --address auto --resume
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: head
              image: your-registry/graphrec
              resources: {limits: {cpu: 2, memory: 16Gi}}
              volumeMounts: [{name: shared, mountPath: /shared}]
          volumes: [{name: shared, persistentVolumeClaim: {claimName: shared}}]
    workerGroupSpecs:
      - groupName: gpu
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            restartPolicy: Never
            containers:
              - name: worker
                image: your-registry/graphrec
                resources: {limits: {cpu: 4, memory: 32Gi, nvidia.com/gpu: 1}}
                volumeMounts: [{name: shared, mountPath: /shared}]
            volumes: [{name: shared, persistentVolumeClaim: {claimName: shared}}]
