{{- $janitor := and .Values.node.janitor (eq .Values.mode "sidecar") }}
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "agentfs.metadata" (list . "drain") | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "agentfs.labels" (list . "drain") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "agentfs.labels" (list . "drain") | nindent 8 }}
    spec:
      {{- include "agentfs.everyPod" . | nindent 6 }}
      {{- include "agentfs.agentsNodes" . | nindent 6 }}
      {{- include "agentfs.gracePeriod" . | nindent 6 }}
      {{- include "agentfs.mountAccount" . | nindent 6 }}
      containers:
        - name: drain
          {{- include "agentfs.image" (list . "agentfs") | nindent 10 }}
          command:
            - sh
            - -c
            - |
              trap 'agentfs drain; exit $?' TERM
              while :; do
                agentfs drain
                sleep {{ int .Values.node.drainEverySeconds }} &
                wait
              done
          {{- include "agentfs.confined" 0 | nindent 10 }}
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {{ toJson .Values.mount.resources.limits }}
          {{- include "agentfs.storeEnv" (list . .Values.credentials "credentials") | nindent 10 }}
          volumeMounts: {{- include "agentfs.storeMounts" .Values.credentials | nindent 12 }}
        {{- if $janitor }}
        - name: janitor
          {{- include "agentfs.image" (list . "agentfs") | nindent 10 }}
          command: [sh, -c, {{ include "agentfs.text" (.Files.Get "files/janitor.sh") }}, janitor, /pods, "10"]
          securityContext: {privileged: true, runAsUser: 0}
          {{- include "agentfs.smallResources" . | nindent 10 }}
          volumeMounts:
            - {name: kubelet-pods, mountPath: /pods, mountPropagation: Bidirectional}
        {{- end }}
        {{- if .Values.metrics.enabled }}
        - name: metrics
          {{- include "agentfs.image" (list . "agentfs") | nindent 10 }}
          command: [agentfs, metrics, --state-dir=/var/lib/agentfs/state, "--listen=0.0.0.0:9477"]
          ports:
            - {name: metrics, containerPort: 9477}
          {{- include "agentfs.confined" 0 | nindent 10 }}
          {{- include "agentfs.smallResources" . | nindent 10 }}
          volumeMounts:
            - {name: state, mountPath: /var/lib/agentfs/state}
        {{- end }}
      volumes:
        {{- include "agentfs.nodeVolumes" . | nindent 8 }}
        {{- if $janitor }}
        - name: kubelet-pods
          hostPath:
            path: {{ printf "%s/pods" .Values.node.kubeletDirectory | clean | toJson }}
            type: Directory
        {{- end }}
