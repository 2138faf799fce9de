# All that may reach the broker, and all that it may reach. The cluster's network plugin must enforce it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: fb
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: fb }
  policyTypes: [Ingress, Egress]
  ingress:
    # Devices, from anywhere: each proves itself.
    - ports: [{ port: 8443 }]
    # Prometheus. The node's own probes always pass.
    - from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: monitoring }
      ports: [{ port: 9090 }]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: kube-system }
          podSelector:
            matchLabels: { k8s-app: kube-dns }
      ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    # Your database. For one outside the cluster, use an ipBlock.
    - to:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: postgres }
      ports: [{ port: 5432 }]
    # The hosts that secrets are bound to. Add a rule for each private one, and for other ports.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - ipBlock:
            cidr: 2000::/3
      ports: [{ port: 443 }]
