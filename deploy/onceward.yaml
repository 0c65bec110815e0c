# Replace this with your suppliers; docs/configuration.md has every setting.
suppliers:
  acme:
    owner: payments-oncall
    headers: {Authorization: "Bearer ${ACME_TOKEN}"}
    timeout: 30s
    send:
      url: https://api.acme.example/orders
      id: order.id
