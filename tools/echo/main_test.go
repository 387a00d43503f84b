package main

import (
	"context"
	"net"
	"strings"
	"testing"
	"time"
)

func TestServeAndGet(t *testing.T) {
	for _, linger := range []time.Duration{0, time.Hour} {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer l.Close()
		ctx, term := context.WithCancel(t.Context())
		ended := make(chan error, 1)
		go func() { ended <- serve(ctx, l, linger) }()
		term()
		if linger == 0 {
			if err := <-ended; err != nil {
				t.Error(err)
			}
			continue
		}
		for path, want := range map[string]string{"/": " 127.0.0.1\n", "/healthz": "ok\n", "/bytes/5000": strings.Repeat("x", 5000), "/bytes/-1": ""} {
			var body strings.Builder
			err := get(&body, "http://"+l.Addr().String()+path, time.Minute)
			if (err != nil) != (want == "") || !strings.HasSuffix(body.String(), want) {
				t.Errorf("%s gave %q, %v", path, body.String(), err)
			}
		}
	}
}
