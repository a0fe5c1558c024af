# A release as chart templates render it, with the empty values that they leave.
apiVersion: v1
kind: ServiceAccount
metadata: {name: shop, labels: {}, annotations: {}, finalizers: []}
imagePullSecrets: []
secrets: []
---
apiVersion: v1
kind: ConfigMap
metadata: {name: shop, annotations: null}
data: {}
binaryData: {}
---
apiVersion: v1
kind: Secret
metadata: {name: shop}
type: Opaque
data: {}
stringData: {password: secret, unused: ""}
---
apiVersion: v1
kind: LimitRange
metadata: {name: shop}
spec:
  limits:
    - {type: Container, max: {cpu: 2000m}, min: {cpu: 0.01}, default: {cpu: 1, memory: 1024Mi}, defaultRequest: {cpu: 0.1}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: shop}
rules: []
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: shop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: shop}
subjects: [{kind: ServiceAccount, name: shop, apiGroup: ""}]
---
apiVersion: v1
kind: Service
metadata: {name: shop}
spec:
  type: ClusterIP
  clusterIP: ""
  selector: {}
  externalIPs: []
  loadBalancerSourceRanges: []
  ports: [{name: http, port: 80, targetPort: http, nodePort: null}]
---
apiVersion: v1
kind: Service
metadata: {name: peers}
spec: {clusterIP: None, selector: {app: shop}, ports: [], publishNotReadyAddresses: false}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: shop}
spec: {accessModes: [ReadWriteOnce], storageClassName: "", selector: {}, resources: {requests: {storage: 1024Mi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  strategy: {}
  selector: {matchLabels: {app: shop}, matchExpressions: []}
  template:
    metadata: {labels: {app: shop}, annotations: {}, creationTimestamp: null}
    spec:
      serviceAccountName: shop
      priorityClassName: ""
      securityContext: {}
      nodeSelector: {}
      affinity: {}
      tolerations: []
      topologySpreadConstraints: []
      imagePullSecrets: []
      hostAliases: []
      initContainers: []
      volumes: []
      containers:
        - name: app
          image: shop:1
          args: []
          env: []
          envFrom: []
          ports: []
          volumeMounts: []
          lifecycle: {}
          resources: {}
          securityContext: {capabilities: {add: [], drop: [ALL]}}
        - name: proxy
          image: proxy:1
          resources: {claims: []}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  serviceName: peers
  updateStrategy: {}
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      volumes: [{name: tmp, emptyDir: {}}]
      containers: [{name: db, image: "db:1", env: [], resources: {limits: {}, requests: {}}}]
  volumeClaimTemplates:
    - metadata: {name: data, annotations: {}}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: report}
spec:
  schedule: "@daily"
  jobTemplate:
    metadata: {}
    spec:
      template:
        metadata: {annotations: {}}
        spec: {restartPolicy: Never, volumes: [], containers: [{name: report, image: "report:1", env: []}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: shop}
spec: {maxUnavailable: 1, selector: {}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: shop}
spec: {podSelector: {}, policyTypes: [], ingress: [{}], egress: []}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop}
spec: {tls: [], rules: [], defaultBackend: {service: {name: shop, port: {name: http}}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: shop}
spec: {maxReplicas: 3, metrics: [], behavior: {}, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: shop}}
---
apiVersion: test.reconcilekit.io/v1
kind: Widget
metadata: {name: shop}
spec: {list: [], map: {}, none: null, nested: {list: []}}
