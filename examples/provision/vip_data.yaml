- network: ctlplane
- network: external
  ip_address: 203.0.113.10
  dns_name: cloud
- network: internal_api
  subnet: internal_api_rack1
