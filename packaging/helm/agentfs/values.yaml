# sidecar: each pod mounts for itself. node: a DaemonSet mounts for the pods, as gVisor needs.
mode: sidecar

# Required. Build both from packaging/containers, and push them to your own registry.
images:
  agentfs: ""
  agent: ""
  pullPolicy: IfNotPresent
  # Names of Secrets
  pullSecrets: []
  # Keeps the agent's image on every node. It must have a `sleep`.
  prePull: true

store:
  # Required: s3://BUCKET[/PREFIX]
  url: ""
  endpoint: ""
  region: ""
  # More variables for whatever talks to the store
  env: {}

# One of the two is required. The agent's container gets neither.
credentials:
  # A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY
  secret: ""
  # Or a role that trusts the service account RELEASE-mount
  roleArn: ""

task:
  # With a session, the chart has a pod for it.
  session: ""
  # The pod's name. By default it is made from the session's.
  name: ""
  # Creates the session as a fork of this REF.
  from: ""
  # Names the task in audit records.
  id: ""
  # From the moment that commands can run; in warm pods too.
  deadlineSeconds: 300
  # How long a pod may take to mount. activeDeadlineSeconds is the sum of the two.
  startSeconds: 60
  commandTimeoutSeconds: 120

warmPool:
  size: 10

agent:
  env: {}
  # Counts towards the memory limit.
  tmpSize: 512Mi
  resources:
    requests: {cpu: 500m, memory: 1Gi}
    limits: {cpu: "2", memory: 4Gi}

mount:
  # staging_size bounds what is unsaved. Keep it to what the store can take in drainSeconds.
  options: staging_size=1Gi
  quota: ""
  # The grace period is 30 s longer.
  drainSeconds: 120
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

node:
  # Each release has NAMESPACE/RELEASE below this, with its state and its cache. It must be on a disk that lasts.
  directory: /var/lib/agentfs-kubernetes
  kubeletDirectory: /var/lib/kubelet
  drainEverySeconds: 60
  # Clears the mounts of killed sidecars, which would keep their pods in Terminating.
  janitor: true
  # For the daemon of mode=node, which holds all of a node's mounts
  resources:
    requests: {cpu: 500m, memory: 2Gi}

# For agents' pods, and the DaemonSets that serve them
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
# For agents' pods alone
runtimeClassName: ""

proxy:
  enabled: true
  replicas: 2
  # Rules and presets, as for --allow and --deny. Nothing is allowed until you say so.
  allow: []
  deny: []
  # Ranges that no rule can open, such as the cluster's
  denyAddresses: []
  resources:
    requests: {cpu: 100m, memory: 64Mi}
    limits: {memory: 256Mi}

networkPolicy:
  # With mode=sidecar, this also has each sidecar keep its agent from the two openings below.
  enabled: true
  # Required for mode=sidecar: egress rules that lead to the store, and to STS for a role.
  store: []
  # Lets sidecars ask the cluster's DNS. Turn it off if the endpoint is an address.
  dns: true

metrics:
  # Serves each node's metrics on port 9477.
  enabled: false

sweeper:
  # It deletes sessions. Look at a dry run first.
  enabled: false
  dryRun: false
  schedule: "17 * * * *"
  tierAfter: 24h
  expireAfter: 7d
  # More options of `agentfs sweep`
  args: []
  # Its own, as above. The service account is RELEASE-sweeper.
  credentials:
    secret: ""
    roleArn: ""
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
