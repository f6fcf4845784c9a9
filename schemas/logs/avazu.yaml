# Avazu's mobile advertising log. Its `hour` is written YYMMDDHH.
label: click
key: id
time: hour
split: time
features:
  - timestamp: hour
    format: "%y%m%d%H"
  - categorical:
      - C1
      - banner_pos
      - site_id
      - site_domain
      - site_category
      - app_id
      - app_domain
      - app_category
      - device_id
      - device_ip
      - device_model
      - device_type
      - device_conn_type
      - C14..C21
