package wire

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/idna"
	"golang.org/x/net/proxy"
)

// ErrProxy is returned when a proxy does not open a tunnel.
var ErrProxy = errors.New("the proxy refused the connection")

var defaultPorts = map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}

func (p *Pool) dial(ctx context.Context) (*conn, error) {
	tcp, err := new(net.Dialer).DialContext(ctx, "tcp", hostPort(cmp.Or(p.Proxy, p.Origin)))
	if err != nil {
		return nil, err
	}
	c := &conn{socket: &socket{Conn: tcp}}
	defer context.AfterFunc(ctx, c.close)()
	if c.socket.readNow, err = immediateReader(tcp); err == nil {
		err = p.open(c)
	}
	if err != nil {
		c.close()
		return nil, err
	}
	c.idleSince = time.Now()
	return c, nil
}

// open takes a new connection through the proxy and TLS.
func (p *Pool) open(c *conn) (err error) {
	var stream net.Conn = c.socket
	if p.Proxy != nil {
		if stream, err = p.secure(stream, p.Proxy); err != nil {
			return err
		}
		if err = p.passProxy(c, stream); err != nil {
			return err
		}
	}
	if stream, err = p.secure(stream, p.Origin); err == nil {
		c.use(stream)
	}
	return err
}

// secure starts TLS if the peer's scheme asks for it.
func (p *Pool) secure(stream net.Conn, peer *url.URL) (net.Conn, error) {
	if peer.Scheme != "https" {
		return stream, nil
	}
	config := cmp.Or(p.TLS, &tls.Config{}).Clone()
	config.ServerName, config.NextProtos = hostName(peer), []string{"http/1.1"}
	secured := tls.Client(stream, config)
	return secured, secured.Handshake()
}

func (p *Pool) passProxy(c *conn, stream net.Conn) error {
	target := hostPort(p.Origin)
	if strings.HasPrefix(p.Proxy.Scheme, "socks5") {
		socks, err := proxy.FromURL(p.Proxy, dialed{stream})
		if err == nil {
			_, err = socks.Dial("tcp", target)
		}
		return err
	}
	if user := p.Proxy.User; user != nil {
		password, _ := user.Password()
		c.proxyAuth = []string{"Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password))}
	}
	if c.forwarded = p.Origin.Scheme == "http"; c.forwarded {
		return nil
	}
	c.use(stream)
	connect := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: http.Header{"Proxy-Authorization": c.proxyAuth}}
	if err := c.write(connect); err != nil {
		return err
	}
	response, err := c.readHead(connect)
	if err == nil && response.StatusCode/100 != 2 {
		return ErrProxy
	}
	return err
}

// dialed is a proxy.Dialer that is connected already.
type dialed struct{ net.Conn }

func (d dialed) Dial(string, string) (net.Conn, error) { return d.Conn, nil }

func hostName(u *url.URL) string {
	name, _ := idna.ToASCII(strings.ToLower(u.Hostname())) // a name that it cannot convert will not resolve
	return name
}

func hostPort(u *url.URL) string {
	return net.JoinHostPort(hostName(u), cmp.Or(u.Port(), defaultPorts[u.Scheme]))
}
