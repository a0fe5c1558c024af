apiVersion: examples.reconcilekit.io/v1alpha1
kind: Bundle
metadata:
  name: shop
spec:
  resources:
    - apiVersion: v1
      kind: ConfigMap
      metadata:
        name: settings
      data:
        currency: EUR

    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: db
        annotations: {reconcilekit.io/wave: "1"}
      spec:
        selector:
          matchLabels: {app: db}
        template:
          metadata:
            labels: {app: db}
          spec:
            containers:
              - {name: db, image: "redis:7"}

    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web
        annotations: {reconcilekit.io/wave: "2"}
      spec:
        replicas: 2
        selector:
          matchLabels: {app: web}
        template:
          metadata:
            labels: {app: web}
          spec:
            containers:
              - name: web
                image: nginx:1.27
                envFrom:
                  - configMapRef: {name: settings}

    - apiVersion: v1
      kind: Service
      metadata:
        name: web
        annotations: {reconcilekit.io/wave: "2"}
      spec:
        selector: {app: web}
        ports:
          - port: 80

    - apiVersion: v1
      kind: ConfigMap
      metadata:
        name: banner
        annotations: {reconcilekit.io/wave: "3"}
      data:
        text: Now open
