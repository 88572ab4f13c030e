apiVersion: 1
providers:
  - {name: archive-restore, folder: archive-restore, type: file, options: {path: /etc/grafana/dashboards}}
