# Scrape each coordinator itself, not a load balancer. `trtfarm token create --role fetch --names none`
# makes a token that reads the metrics and no plan.
rule_files: [alerts.yml]

scrape_configs:
  - job_name: trtfarm
    authorization: { credentials_file: trtfarm.token }
    static_configs:
      - targets: ["127.0.0.1:7878"]
