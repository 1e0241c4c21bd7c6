package mysql

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"net"
	"strings"
	"sync/atomic"

	"github.com/go-sql-driver/mysql"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/sqlstore"
)

type database struct {
	location atomic.Pointer[driver.Location] // nil until a borrowed pool has told
	config   *mysql.Config                   // nil if borrowed is set
	secure   driver.TLSSource                // in place of the config's own settings
	borrowed sqlstore.DB                     // the user's
	poolSize int
}

func (*database) Merges() bool { return false }

func (d *database) Location() driver.Location {
	if loc := d.location.Load(); loc != nil {
		return *loc
	}
	return driver.Location{Scheme: "mysql"}
}

// home returns the database's quoted name.
func (d *database) home() string {
	return "`" + strings.ReplaceAll(strings.TrimPrefix(d.Location().Path, "/"), "`", "``") + "`"
}

// locate asks what the server is and, once, where a borrowed pool leads. A multilock sorts by that.
func (d *database) locate(ctx context.Context, conn *sql.Conn) error {
	var version, host, name string
	if err := conn.QueryRowContext(ctx, "SELECT VERSION()").Scan(&version); err != nil {
		return err
	}
	if err := refuseLookAlike(version); err != nil || d.location.Load() != nil {
		return err
	}
	err := conn.QueryRowContext(ctx, "SELECT CONCAT(@@hostname, ':', @@port), COALESCE(DATABASE(), '')").Scan(&host, &name)
	if err == nil && name == "" {
		err = errNoDatabase
	}
	if err == nil {
		d.location.Store(&driver.Location{Scheme: "mysql", Hosts: []string{host}, Path: "/" + name, Database: true})
	}
	return err
}

// openPool returns a pool whose connections ask for the certificates and login of the moment.
func (d *database) openPool(cfg sqlstore.LinkConfig) (sqlstore.DB, error) {
	config := d.config.Clone()
	config.DialFunc = cfg.Sockets.Track(new(net.Dialer).DialContext)
	err := config.Apply(mysql.BeforeConnect(func(ctx context.Context, config *mysql.Config) (err error) {
		if d.secure != nil {
			config.TLS = d.secure().Clone()
			config.TLS.ServerName, _, _ = net.SplitHostPort(config.Addr)
		}
		if cfg.Credentials != nil {
			config.User, config.Passwd, err = cfg.Credentials(ctx, config.Addr)
		}
		return err
	}))
	if err != nil {
		return sqlstore.DB{}, err
	}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return sqlstore.DB{}, err
	}
	db := sql.OpenDB(markingConnector{connector})
	db.SetMaxIdleConns(d.poolSize)
	db.SetConnMaxIdleTime(sqlstore.IdleTime)
	return sqlstore.DB{DB: db}, nil
}

// A markingConnector tells a failure to connect from that of a call.
type markingConnector struct{ sqldriver.Connector }

func (m markingConnector) Connect(ctx context.Context) (sqldriver.Conn, error) {
	conn, err := m.Connector.Connect(ctx)
	if err != nil {
		return nil, sqlstore.NoConnection(err)
	}
	return conn, nil
}
