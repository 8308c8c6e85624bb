// All that the engine asks of the operating system. `os/` has an implementation for each kind.
// Paths are UTF-8 everywhere. A function that fails without throwing leaves the reason in errno.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <ctime>
#include <span>
#include <string>
#include <string_view>

namespace lissom::os {

// Files.

#if defined(_WIN32)
inline constexpr std::string_view path_separators = "/\\";
/// A path that holds one of these may name a drive, a device or a stream instead of a file.
inline constexpr std::string_view path_escapes = ":";
#else
inline constexpr std::string_view path_separators = "/";
inline constexpr std::string_view path_escapes;
#endif

bool exists(const std::string& path);
/// The absolute path with its links followed, or an empty one.
std::string resolved_path(const std::string& path);
/// As std::fopen.
std::FILE* open_file(const std::string& path, const char* mode);
/// The text of a file in /proc or /sys, which gives no size and cannot be mapped. Empty if it cannot be read.
std::string read_system_file(const std::string& path);
/// Opens a new file for writing, which will be moved over `replaced`. If that exists, the file has its
/// permissions, and at no time wider ones.
std::FILE* create_replacement(const std::string& path, const std::string& replaced);
/// Gives a file the mode and the access list of another, and its owner and group where that is allowed.
bool copy_permissions(const std::string& from, const std::string& to);
/// Waits until what was written is on the disk.
bool sync_file(std::FILE* file);
/// Moves a file in one step, over any that is in its way.
bool replace_file(const std::string& from, const std::string& to);
void remove_file(const std::string& path);

struct FileView {
  std::span<const std::byte> bytes;
  std::string version;  // the device, the file, its size and the time of its last change
};

/// Maps a regular file read-only. Throws `no_such_file`, or an error that gives the system's reason.
FileView map_file(const std::string& path);
void unmap_file(std::span<const std::byte> bytes);
/// Lets the system take back pages of a mapped file. The range starts at a page.
void release_file_pages(std::span<const std::byte> range);

// Memory.

/// Zeroed pages, or null.
void* map_pages(size_t bytes);
void unmap_pages(void* start, size_t bytes);
void prefer_huge_pages(void* start, size_t bytes);
/// Makes the heap return its free pages, where it would otherwise keep them.
void trim_heap();

// Shared libraries. None is ever unloaded.

/// Throws an error that gives the system's reason.
void* open_library(const std::string& path);
/// Null if there is none. A null library stands for the program.
void* find_symbol(void* library, const char* name);
/// Keeps the library that holds the engine in memory, for the sake of threads that outlive its users.
void stay_loaded();

// The process and the machine.

int process_id();
/// Describes what a new thread would inherit from this one: its CPUs and its priority.
std::string thread_scheduling();
/// A steady clock that is quick to read, and advances in ticks of up to 20 ms.
int64_t coarse_milliseconds();
std::tm local_time(std::time_t time);
/// Has these called around each fork, where there is such a thing. Any may be null.
void on_fork(void (*before)(), void (*in_parent)(), void (*in_child)());

/// Whether an Arm CPU has the dot products of bytes, FEAT_DotProd.
bool has_arm_dot_product();
/// Whether it has the products of matrices of bytes, FEAT_I8MM.
bool has_arm_int8_matrices();
/// Whether the system saves AVX-512's registers from their first use on, which XCR0 does not show.
bool saves_avx512_on_demand();

#if defined(_WIN32)
/// From the system's UTF-16. An unpaired surrogate, which a file's name may hold, survives the round trip.
std::string to_utf8(std::wstring_view text);
/// The inverse. A malformed byte becomes U+FFFD.
std::wstring to_utf16(std::string_view text);
#endif

}  // namespace lissom::os
