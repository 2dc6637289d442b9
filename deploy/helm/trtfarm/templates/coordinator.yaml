{{- if .Values.coordinator.replicas }}
{{- $name := include "trtfarm.name" . }}
{{- $labels := dict "app.kubernetes.io/instance" .Release.Name "app.kubernetes.io/component" "coordinator" | toJson }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name | quote }}
spec:
  replicas: {{ .Values.coordinator.replicas }}
  selector:
    matchLabels: {{ $labels }}
  template:
    metadata:
      labels: {{ $labels }}
    spec:
      {{- include "trtfarm.pod" . | nindent 6 }}
      serviceAccountName: {{ .Values.coordinator.serviceAccountName | quote }}
      containers:
        - name: coordinator
          {{- include "trtfarm.image" . | nindent 10 }}
          args:
            - serve
            - --listen=0.0.0.0:7878
            - --allow-plain-http
            - --log-format=json
            - {{ printf "--store=%s" .Values.coordinator.store | quote }}
          env:
            - { name: TRTFARM_HOME, value: /keys }
          envFrom:
            - secretRef: { name: {{ .Values.coordinator.envSecret | quote }} }
          ports:
            - { name: http, containerPort: 7878 }
          # Before it listens, it may wait for NATS's election and then read every queued job.
          startupProbe:
            tcpSocket: { port: http }
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 3
          livenessProbe:
            tcpSocket: { port: http }
          resources: {{ toJson .Values.coordinator.resources }}
          {{- include "trtfarm.confined" . | nindent 10 }}
          volumeMounts:
            - { name: keys, mountPath: /keys, readOnly: true }
      volumes:
        - name: keys
          secret: { secretName: {{ .Values.coordinator.keysSecret | quote }}, defaultMode: 288 }
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name | quote }}
spec:
  selector: {{ $labels }}
  ports:
    - { name: http, port: 7878, targetPort: http }
{{- if .Values.ingress.host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $name | quote }}
  annotations: {{ toJson .Values.ingress.annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ quote .Values.ingress.host }}]
      secretName: {{ quote .Values.ingress.tlsSecret }}
  rules:
    - host: {{ quote .Values.ingress.host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: { name: {{ $name | quote }}, port: { name: http } }
{{- end }}
{{- end }}
