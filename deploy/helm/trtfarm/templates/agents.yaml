{{- range $pool, $it := .Values.agents }}
{{- $labels := dict "app.kubernetes.io/instance" $.Release.Name "app.kubernetes.io/component" (printf "agent-%s" $pool) | toJson }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "trtfarm.name" $ }}-agent-{{ $pool }}
spec:
  {{- if hasKey $it "replicas" }}
  replicas: {{ $it.replicas }}
  {{- end }}
  # A second pod would wait for the GPU that the first has.
  strategy: { type: Recreate }
  selector:
    matchLabels: {{ $labels }}
  template:
    metadata:
      labels: {{ $labels }}
    spec:
      {{- include "trtfarm.pod" $ | nindent 6 }}
      automountServiceAccountToken: false
      # On SIGTERM an agent finishes its builds.
      terminationGracePeriodSeconds: {{ $it.drainSeconds | default 3600 }}
      {{- with $it.runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      nodeSelector: {{ $it.nodeSelector | default dict | toJson }}
      tolerations: {{ $it.tolerations | default (list (dict "key" "nvidia.com/gpu" "operator" "Exists")) | toJson }}
      initContainers:
        - name: program
          {{- include "trtfarm.image" $ | nindent 10 }}
          command: [cp, /usr/local/bin/trtfarm, /opt/trtfarm/]
          {{- include "trtfarm.confined" $ | nindent 10 }}
          volumeMounts:
            - { name: program, mountPath: /opt/trtfarm }
      containers:
        - name: agent
          image: {{ required (printf "agents.%s.image must be the image that serves the plans" $pool) $it.image | quote }}
          imagePullPolicy: {{ quote $.Values.imagePullPolicy }}
          command: [/opt/trtfarm/trtfarm]
          args: {{ concat (list "agent" "--log-format=json") ($it.arguments | default list) | toStrings | toJson }}
          env:
            - { name: HOME, value: /tmp }
            - { name: TRTFARM_URL, value: {{ include "trtfarm.url" $ | quote }} }
            - name: TRTFARM_TOKEN
              valueFrom:
                secretKeyRef: { name: {{ quote $.Values.agentSecret }}, key: token }
            {{- range $it.env }}
            - {{ toJson . }}
            {{- end }}
          resources: {{ include "trtfarm.resourcesWithGpu" ($it.resources | default dict) }}
          {{- include "trtfarm.confined" $ | nindent 10 }}
          volumeMounts:
            - { name: program, mountPath: /opt/trtfarm, readOnly: true }
            - { name: work, mountPath: /tmp }
      volumes:
        - { name: program, emptyDir: {} }
        - { name: work, emptyDir: {} }
{{- end }}
