package manifest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

var (
	extensions     = []string{".yaml", ".yml", ".json"}
	kustomizeNames = []string{"kustomization.yaml", "kustomization.yml", "Kustomization", "kustomizeconfig.yaml"}
)

// listFiles expands paths to a list of files without duplicates.
func listFiles(paths []string) ([]string, error) {
	var files []string
	var seen []fs.FileInfo
	for _, path := range paths {
		found, err := expand(path)
		if err != nil {
			return nil, err
		}
		for _, file := range found {
			info, err := stat(file)
			if err != nil {
				return nil, err
			}
			if !slices.ContainsFunc(seen, func(other fs.FileInfo) bool { return os.SameFile(info, other) }) {
				seen = append(seen, info)
				files = append(files, file)
			}
		}
	}
	return files, nil
}

func expand(path string) ([]string, error) {
	info, err := stat(path)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return listFolder(path)
	case slices.Contains(kustomizeNames, filepath.Base(path)):
		return nil, nil
	}
	return []string{path}, nil
}

func listFolder(folder string) ([]string, error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	var files []string
	for _, entry := range entries {
		name := entry.Name()
		if !entry.IsDir() && slices.Contains(extensions, strings.ToLower(filepath.Ext(name))) && !slices.Contains(kustomizeNames, name) {
			files = append(files, filepath.Join(folder, name))
		}
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("%s: the folder has no manifests; subfolders and kustomization files are not read, so list the folders that hold the .yaml, .yml or .json files", folder)
	}
	return files, nil
}

func stat(path string) (fs.FileInfo, error) {
	info, err := os.Stat(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return info, err
	}
	if filepath.IsAbs(path) {
		return nil, fmt.Errorf("%s: %w", path, fs.ErrNotExist)
	}
	return nil, fmt.Errorf("%s: %w; a relative path starts in the test's own folder", path, fs.ErrNotExist)
}
