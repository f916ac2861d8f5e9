{{- if eq .Values.mode "node" }}
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "agentfs.metadata" (list . "node") | nindent 2 }}
spec:
  # A restart ends the commands of every pod on the node, so the operator chooses when.
  updateStrategy: {type: OnDelete}
  selector:
    matchLabels: {{- include "agentfs.labels" (list . "node") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "agentfs.labels" (list . "node") | nindent 8 }}
    spec:
      {{- include "agentfs.everyPod" . | nindent 6 }}
      {{- include "agentfs.agentsNodes" . | nindent 6 }}
      {{- include "agentfs.gracePeriod" . | nindent 6 }}
      {{- include "agentfs.mountAccount" . | nindent 6 }}
      containers:
        - name: agentfs
          {{- include "agentfs.image" (list . "agentfs") | nindent 10 }}
          command:
            - agentfs
            - pod
            - node
            {{- include "agentfs.mountOptions" . | nindent 12 }}
            - /var/lib/agentfs/pods
          securityContext: {privileged: true, runAsUser: 0}
          resources: {{ toJson .Values.node.resources }}
          {{- include "agentfs.storeEnv" (list . .Values.credentials "credentials") | nindent 10 }}
          volumeMounts:
            - {name: pods, mountPath: /var/lib/agentfs/pods, mountPropagation: Bidirectional}
            {{- include "agentfs.storeMounts" .Values.credentials | nindent 12 }}
      volumes:
        - name: pods
          {{- include "agentfs.hostPath" (list . "pods") | nindent 10 }}
        {{- include "agentfs.nodeVolumes" . | nindent 8 }}
{{- end }}
