global:
  scrape_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: trestle
    # Once the gateway lists users, give one that has monitor = true.
    # basic_auth:
    #   username: prometheus
    #   password_file: password.txt
    static_configs:
      # One entry for each gateway. List all members of a failover group in one entry.
      # A gateway without users must have a name such as mq.example.com in its allowed_origins.
      - targets: ["127.0.0.1:8161"]
        labels:
          group: trestle
