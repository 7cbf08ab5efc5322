(import 'shop.libsonnet') {
  config+: {
    namespace: 'shop-staging',
    host: 'staging.shop.example.com',
    settings+: { checkout+: { enabled: false } },
  },

  // `null` leaves an object out.
  report: null,
}
