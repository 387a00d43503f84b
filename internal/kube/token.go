package kube

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// tokenLife allows for one join, and for clocks that differ a little.
const tokenLife = 10 * time.Minute

// CreateToken returns a short-lived bootstrap token for one machine's join.
func (c *Client) CreateToken(ctx context.Context, machine string) (string, error) {
	random := strings.ToLower(rand.Text())
	id, secret := random[:6], random[6:22]
	_, err := c.api.CoreV1().Secrets(metav1.NamespaceSystem).Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "bootstrap-token-" + id},
		Type:       corev1.SecretTypeBootstrapToken,
		StringData: map[string]string{
			"description":                    "Lets " + machine + " join. Made by skein.",
			"token-id":                       id,
			"token-secret":                   secret,
			"expiration":                     time.Now().Add(tokenLife).UTC().Format(time.RFC3339),
			"usage-bootstrap-authentication": "true",
			"auth-extra-groups":              "system:bootstrappers:kubeadm:default-node-token",
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("create a token for %s: %w", machine, err)
	}
	return id + "." + secret, nil
}

// DeleteToken withdraws a token from CreateToken.
func (c *Client) DeleteToken(ctx context.Context, token string) error {
	id, _, _ := strings.Cut(token, ".")
	return ignoreNotFound(c.api.CoreV1().Secrets(metav1.NamespaceSystem).Delete(ctx, "bootstrap-token-"+id, metav1.DeleteOptions{}))
}
