apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bundles.examples.reconcilekit.io
  labels:
    # Lets kubectl accept a Bundle as the parent of an ApplySet.
    applyset.kubernetes.io/is-parent-type: "true"
spec:
  group: examples.reconcilekit.io
  names:
    kind: Bundle
    listKind: BundleList
    plural: bundles
    singular: bundle
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Reason
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].message
      schema:
        openAPIV3Schema:
          description: A list of objects that are applied, pruned and deleted together.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              properties:
                resources:
                  description: The objects. One without a namespace gets the Bundle's.
                  type: array
                  items:
                    # Not x-kubernetes-embedded-resource, which refuses "reconcilekit.io/wave: 2" for its missing quotes.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    required: [apiVersion, kind]
                    properties:
                      apiVersion: {type: string}
                      kind: {type: string}
                allowEmpty:
                  description: Says that an empty list of resources is meant. It prunes every member.
                  type: boolean
                optionalKinds:
                  description: Kinds, as Kind.group, whose objects are skipped while the cluster lacks the kind.
                  type: array
                  items: {type: string, minLength: 1}
                stages:
                  description: Stage names, first to last. An object joins one with the annotation reconcilekit.io/stage.
                  type: array
                  items: {type: string, minLength: 1}
                stuckTimeoutSeconds:
                  description: How long a terminating object holds back the deletion of earlier ones. 0 is for ever.
                  type: integer
                  format: int32
                  minimum: 0
                  maximum: 2147483647
                restartOnChange:
                  description: Rolls a Deployment, StatefulSet or DaemonSet when a ConfigMap or Secret that it uses changes.
                  type: boolean
                growVolumes:
                  description: Expands a StatefulSet's volumes when its claim template asks for more. Its Pods go on running.
                  type: boolean
                paused:
                  description: Stops all writes to the members, their teardown included.
                  type: boolean
                deletionPolicy:
                  description: What becomes of the members when the Bundle is deleted. The default is Delete. Collect leaves them to the garbage collector.
                  type: string
                  enum: [Delete, Orphan, Collect]
            status:
              type: object
              properties:
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
