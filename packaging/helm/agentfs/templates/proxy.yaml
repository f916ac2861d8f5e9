{{- if .Values.proxy.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "agentfs.metadata" (list . "proxy") | nindent 2 }}
spec:
  replicas: {{ int .Values.proxy.replicas }}
  selector:
    matchLabels: {{- include "agentfs.labels" (list . "proxy") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "agentfs.labels" (list . "proxy") | nindent 8 }}
    spec:
      {{- include "agentfs.everyPod" . | nindent 6 }}
      nodeSelector: {kubernetes.io/os: linux}
      containers:
        - name: proxy
          {{- include "agentfs.image" (list . "agentfs") | nindent 10 }}
          command:
            - agentfs
            - proxy
            - --listen=0.0.0.0:3128
            {{- include "agentfs.options" (dict
              "allow" (join "," .Values.proxy.allow)
              "deny" (join "," .Values.proxy.deny)
              "deny-addresses" (join "," .Values.proxy.denyAddresses)) | trim | nindent 12 }}
          {{- with .Values.store.endpoint }}
          # So that the proxy denies it
          env: {{- include "agentfs.env" (dict "AWS_ENDPOINT_URL" .) | trim | nindent 12 }}
          {{- end }}
          ports:
            - {name: proxy, containerPort: 3128}
          readinessProbe:
            tcpSocket: {port: proxy}
          {{- include "agentfs.confined" 65534 | nindent 10 }}
          resources: {{ toJson .Values.proxy.resources }}
---
apiVersion: v1
kind: Service
metadata: {{- include "agentfs.metadata" (list . "proxy") | nindent 2 }}
spec:
  selector: {{- include "agentfs.labels" (list . "proxy") | nindent 4 }}
  ports:
    - {name: proxy, port: 3128, targetPort: proxy}
{{- end }}
