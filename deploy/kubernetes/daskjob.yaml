# One outsift run under the Dask operator, which removes the cluster when the job's pod ends.
# Change the image, the two s3:// URLs and the sizes. The secret holds AWS_ACCESS_KEY_ID and
# AWS_SECRET_ACCESS_KEY. To resume, delete the DaskJob and apply this again.
#
# The scheduler, its dashboard and the workers have no login, and whoever reaches them can run
# code. The NetworkPolicy below admits only this job's pods and the operator, provided that the
# cluster's network plugin enforces policies.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: outsift
spec:
  job:
    spec:
      restartPolicy: Never
      containers:
        - name: job
          image: &image outsift:0.2.0
          # The operator sets DASK_SCHEDULER_ADDRESS.
          args: [outsift, detect, "s3://my-bucket/events", -o, "s3://my-bucket/run.zarr", --json]
          envFrom: &credentials
            - secretRef: {name: outsift-s3}
          env:
            # This pod can start before the scheduler's.
            - {name: DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT, value: 300s}
          resources:
            requests: {cpu: "1", memory: 1Gi}
  cluster:
    spec:
      worker:
        replicas: 8
        spec:
          containers:
            - name: worker
              image: *image
              args: [dask, worker, --name, $(DASK_WORKER_NAME), --no-dashboard,
                     --nthreads, "4", --memory-limit, 7GiB]
              envFrom: *credentials
              resources:
                requests: {cpu: "4", memory: 8Gi}
                limits: {memory: 8Gi}
      scheduler:
        spec:
          containers:
            - name: scheduler
              image: *image
              args: [dask, scheduler]
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
                - {name: http-dashboard, containerPort: 8787, protocol: TCP}
              readinessProbe:
                httpGet: {port: http-dashboard, path: /health}
              resources:
                requests: {cpu: "1", memory: 2Gi}
        service:
          type: ClusterIP
          selector:
            dask.org/cluster-name: outsift
            dask.org/component: scheduler
          ports:
            - {name: tcp-comm, protocol: TCP, port: 8786, targetPort: tcp-comm}
            - {name: http-dashboard, protocol: TCP, port: 8787, targetPort: http-dashboard}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: outsift
spec:
  podSelector:
    matchLabels: {dask.org/cluster-name: outsift}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {dask.org/cluster-name: outsift}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
