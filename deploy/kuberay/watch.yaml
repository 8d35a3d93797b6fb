# Watches a bucket for good, on 0 to 8 spot workers of 2 cores. See docs/clusters.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: raypipe-watch
spec:
  entrypoint: raypipe run s3://my-bucket/incoming --out s3://my-bucket/screened --watch --max-workers 16 --idle 300
  backoffLimit: 100000 # whenever it ends in failure, it starts again on a new head
  shutdownAfterJobFinishes: true
  submitterPodTemplate:
    metadata: &metadata
      labels:
        app: raypipe # for the network policy and the monitor
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: &unprivileged-pod
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      affinity: &not-on-spot
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: cloud.google.com/gke-spot, operator: NotIn, values: ["true"]}
                  - {key: eks.amazonaws.com/capacityType, operator: NotIn, values: [SPOT]}
                  - {key: karpenter.sh/capacity-type, operator: NotIn, values: [spot]}
      containers:
        - name: submitter
          image: &image raypipe:0.8.0
          securityContext: &unprivileged
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          resources: &small
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 512Mi}
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
      secretName: raypipe-token
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      idleTimeoutSeconds: 60
      securityContext: *unprivileged
      resources: *small
    headGroupSpec:
      serviceType: ClusterIP
      enableIngress: false
      rayStartParams:
        num-cpus: "0" # the head runs the driver, and no stage
        object-store-memory: "1073741824"
      template:
        metadata: *metadata
        spec:
          securityContext: *unprivileged-pod
          affinity: *not-on-spot
          containers:
            - name: head
              image: *image
              securityContext: *unprivileged
              envFrom: &credentials
                - secretRef: {name: raypipe-bucket}
              resources:
                requests: {cpu: "1", memory: 4Gi}
                limits: {memory: 4Gi}
              volumeMounts: &mounts
                - {name: shared-memory, mountPath: /dev/shm}
          volumes:
            - name: shared-memory
              emptyDir: {medium: Memory, sizeLimit: 1280Mi}
    workerGroupSpecs:
      - groupName: spot
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams:
          num-cpus: "2"
          object-store-memory: "1073741824"
        template:
          metadata: *metadata
          spec:
            automountServiceAccountToken: false
            securityContext: *unprivileged-pod
            affinity:
              nodeAffinity:
                preferredDuringSchedulingIgnoredDuringExecution:
                  - weight: 100
                    preference:
                      matchExpressions: [{key: cloud.google.com/gke-spot, operator: In, values: ["true"]}]
                  - weight: 100
                    preference:
                      matchExpressions: [{key: eks.amazonaws.com/capacityType, operator: In, values: [SPOT]}]
                  - weight: 100
                    preference:
                      matchExpressions: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}]
            tolerations:
              - {key: cloud.google.com/gke-spot, operator: Exists, effect: NoSchedule}
              - {key: kubernetes.azure.com/scalesetpriority, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: *image
                securityContext: *unprivileged
                envFrom: *credentials
                resources:
                  requests: {cpu: "2", memory: 4Gi}
                  limits: {memory: 4Gi}
                volumeMounts: *mounts
            volumes:
              - name: shared-memory
                emptyDir: {medium: Memory, sizeLimit: 1280Mi}
