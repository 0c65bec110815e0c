package local

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
)

// account is who PostgreSQL runs as, since it refuses to run as root. The zero value is the current user.
type account struct{ credential *syscall.Credential }

// accountFor gives root the owner of an existing cluster, or else an unprivileged user.
func accountFor(data string) (account, error) {
	if os.Geteuid() != 0 {
		return account{}, nil
	}
	if info, err := os.Stat(data); err == nil {
		if stat := info.Sys().(*syscall.Stat_t); stat.Uid != 0 {
			return account{&syscall.Credential{Uid: stat.Uid, Gid: stat.Gid}}, nil
		}
	}
	u, err := user.Lookup("postgres")
	if err != nil {
		u, err = user.Lookup("nobody")
	}
	if err != nil {
		return account{}, fmt.Errorf("as root, PostgreSQL needs a user named postgres or nobody: %w", err)
	}
	uid, uidErr := strconv.ParseInt(u.Uid, 10, 64) // Negative on macOS.
	gid, gidErr := strconv.ParseInt(u.Gid, 10, 64)
	return account{&syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}, errors.Join(uidErr, gidErr)
}

// own gives path, and all below it, to the account, unless path is already the account's.
func (a account) own(path string) error {
	if a.credential == nil {
		return nil
	}
	info, err := os.Stat(path)
	if err != nil || info.Sys().(*syscall.Stat_t).Uid == a.credential.Uid {
		return err
	}
	chown := func(path string) error { return os.Lchown(path, int(a.credential.Uid), int(a.credential.Gid)) }
	err = filepath.WalkDir(path, func(below string, _ fs.DirEntry, err error) error {
		if err != nil || below == path {
			return err
		}
		return chown(below)
	})
	if err != nil {
		return err
	}
	return chown(path) // Last, so that an interrupted walk is repeated.
}

// command prepares a program to run as the account. It gets its own process group, out of reach of
// Ctrl-C, and neither our secrets nor PG* variables.
func (a account) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = "/"
	cmd.Env = []string{"LC_ALL=C", "PATH=" + os.Getenv("PATH"), "LD_LIBRARY_PATH=" + os.Getenv("LD_LIBRARY_PATH")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: a.credential, Setpgid: true}
	return cmd
}

// share lets cmd inherit file and returns the path by which cmd can open it. Another account goes through
// the descriptor, because it may not pass the folders above the file (such as /root).
func (a account) share(cmd *exec.Cmd, file *os.File) string {
	cmd.ExtraFiles = append(cmd.ExtraFiles, file)
	if a.credential == nil || runtime.GOOS != "linux" {
		return file.Name()
	}
	return "/proc/self/fd/" + strconv.Itoa(2+len(cmd.ExtraFiles))
}
