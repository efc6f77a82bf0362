# hot_items on three pods, from Kafka to MySQL, with checkpoints in S3. See docs/cluster.md.
apiVersion: v1
kind: Service
metadata:
  name: hot-items
spec:
  clusterIP: None
  # The pods must find each other before any is ready.
  publishNotReadyAddresses: true
  selector:
    app: hot-items
  ports:
    - name: cluster
      port: 7100
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: hot-items
spec:
  serviceName: hot-items
  # As many as there are in --hosts.
  replicas: 3
  # No process can work until all are up, and none with one of another version.
  podManagementPolicy: Parallel
  updateStrategy:
    type: OnDelete
  selector:
    matchLabels:
      app: hot-items
  template:
    metadata:
      labels:
        app: hot-items
    spec:
      # SIGTERM takes a last checkpoint, and waits up to 10 s for a service that is away.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      containers:
        - name: job
          image: sluiceway:0.1.0
          command: [hot_items]
          args:
            - --input=kafka://kafka:9092/clicks
            - --output=mysql://sluiceway:${MYSQL_PASSWORD}@mysql:3306/sluiceway?table=hot_goods_report
            - --checkpoints=s3://sluiceway/hot-items
            - --hosts=hot-items-0.hot-items:7100,hot-items-1.hot-items:7100,hot-items-2.hot-items:7100
            - --process=$(POD_NAME)
            - --listen=0.0.0.0:7100
            - --parallelism=2
            - --web=0.0.0.0:8081
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          # SLUICEWAY_CLUSTER_SECRET, MYSQL_PASSWORD and the AWS_ variables.
          envFrom:
            - secretRef:
                name: hot-items
          ports:
            - name: cluster
              containerPort: 7100
            - name: web
              containerPort: 8081
          readinessProbe:
            httpGet:
              path: /healthz
              port: web
            periodSeconds: 2
          # A process listens while it waits for its peers too, so the loss of one restarts no other.
          livenessProbe:
            tcpSocket:
              port: cluster
            periodSeconds: 10
          resources:
            requests:
              cpu: "2"
              memory: 2Gi
            limits:
              memory: 2Gi
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: scratch
              mountPath: /tmp
      volumes:
        - name: scratch
          emptyDir: {}
