#if defined(_WIN32)

#define WIN32_LEAN_AND_MEAN
#include <io.h>
#include <windows.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <memory>
#include <vector>

#include "base/check.h"
#include "base/os/os.h"

namespace lissom::os {
namespace {

constexpr char32_t high_surrogates = 0xd800, low_surrogates = 0xdc00, astral_plane = 0x10000;

/// Calls a function that fills a buffer, or else tells what room it needs.
template <class Fill>
std::wstring filled(Fill fill) {
  std::wstring text(fill(nullptr, 0), L'\0');
  const DWORD length = fill(text.data(), static_cast<DWORD>(text.size()));
  text.resize(length < text.size() ? length : 0);
  return text;
}

std::wstring absolute_path(const std::string& path) {
  const std::wstring wide = to_utf16(path);
  return filled(
      [&](wchar_t* room, DWORD size) { return GetFullPathNameW(wide.c_str(), size, room, nullptr); });
}

/// Spelt so that it may be longer than MAX_PATH.
std::wstring native_path(const std::string& path) {
  const std::wstring full = absolute_path(path);
  if (full.size() < MAX_PATH || full.starts_with(LR"(\\?\)")) return full;
  return full.starts_with(LR"(\\)") ? LR"(\\?\UNC)" + full.substr(1) : LR"(\\?\)" + full;
}

std::string reason_for(DWORD code) {
  wchar_t text[512];
  const DWORD flags =
      FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
  const std::wstring_view message(text,
                                  FormatMessageW(flags, nullptr, code, 0, text, std::size(text), nullptr));
  return message.empty() ? format_text("error {}", code)
                         : to_utf8(message.substr(0, message.find_last_not_of(L". \r\n") + 1));
}

bool is_missing(DWORD code) { return code == ERROR_FILE_NOT_FOUND || code == ERROR_PATH_NOT_FOUND; }

[[noreturn]] void fail_to_open(const std::string& path) {
  const DWORD code = GetLastError();
  fail(is_missing(code) ? ErrorCode::no_such_file : ErrorCode::fail, "cannot open '{}': {}", path,
       reason_for(code));
}

struct Handle {
  HANDLE value;
  ~Handle() {
    if (*this) CloseHandle(value);
  }
  explicit operator bool() const { return value && value != INVALID_HANDLE_VALUE; }
};

/// Opens folders too, and keeps nobody from renaming or deleting the file.
Handle open_existing(const std::string& path, DWORD access) {
  return {CreateFileW(native_path(path).c_str(), access,
                      FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr, OPEN_EXISTING,
                      FILE_FLAG_BACKUP_SEMANTICS, nullptr)};
}

uint64_t joined(DWORD high, DWORD low) { return uint64_t{high} << 32 | low; }

}  // namespace

std::wstring to_utf16(std::string_view text) {
  std::wstring wide;
  for (size_t i = 0; i < text.size();) {
    const auto lead = static_cast<uint8_t>(text[i++]);
    const int length = std::countl_one(lead);
    char32_t code = lead & (0x7f >> length);
    int found = 1;
    for (; found < length && i < text.size() && (text[i] & 0xc0) == 0x80; ++found) {
      code = code << 6 | (text[i++] & 0x3f);
    }
    // An overlong form could hide a dot or a separator from the checks of external data's locations.
    constexpr char32_t least[] = {0, 0, 0x80, 0x800, astral_plane};
    if (length == 1 || length > 4 || found < length || code < least[length] || code > 0x10ffff) code = 0xfffd;
    if (code >= astral_plane) {
      wide += static_cast<wchar_t>(high_surrogates + ((code - astral_plane) >> 10));
      code = low_surrogates + (code & 0x3ff);
    }
    wide += static_cast<wchar_t>(code);
  }
  return wide;
}

std::string to_utf8(std::wstring_view text) {
  std::string bytes;
  for (size_t i = 0; i < text.size(); ++i) {
    char32_t code = text[i];
    if ((code & ~0x3ff) == high_surrogates && i + 1 < text.size() &&
        (text[i + 1] & ~0x3ff) == low_surrogates) {
      code = astral_plane + ((code & 0x3ff) << 10 | (text[++i] & 0x3ff));
    }
    const int more = (code >= 0x80) + (code >= 0x800) + (code >= astral_plane);
    bytes += static_cast<char>((more ? 0xff80 >> more : 0) | code >> 6 * more);
    for (int shift = 6 * more - 6; shift >= 0; shift -= 6)
      bytes += static_cast<char>(0x80 | (code >> shift & 0x3f));
  }
  return bytes;
}

bool exists(const std::string& path) { return static_cast<bool>(open_existing(path, 0)); }

std::string resolved_path(const std::string& path) {
  const Handle file = open_existing(path, 0);
  if (!file) return "";
  return to_utf8(filled(
      [&](wchar_t* room, DWORD size) { return GetFinalPathNameByHandleW(file.value, room, size, 0); }));
}

std::FILE* open_file(const std::string& path, const char* mode) {
  return _wfopen(native_path(path).c_str(), to_utf16(mode).c_str());
}

std::string read_system_file(const std::string&) { return {}; }

std::FILE* create_replacement(const std::string& path, const std::string& replaced) {
  std::FILE* file = open_file(path, "wbx");
  if (!file || !exists(replaced) || copy_permissions(replaced, path)) return file;
  std::fclose(file);
  remove_file(path);
  errno = EACCES;
  return nullptr;
}

bool copy_permissions(const std::string& from, const std::string& to) {
  const std::wstring source = native_path(from), target = native_path(to);
  DWORD size = 0;
  GetFileSecurityW(source.c_str(), DACL_SECURITY_INFORMATION, nullptr, 0, &size);
  if (size == 0) return true;  // the file system has no access lists
  std::vector<std::byte> security(size);
  errno = EACCES;
  return GetFileSecurityW(source.c_str(), DACL_SECURITY_INFORMATION, security.data(), size, &size) &&
         (SetFileSecurityW(target.c_str(), DACL_SECURITY_INFORMATION, security.data()) ||
          GetLastError() == ERROR_NOT_SUPPORTED);
}

bool sync_file(std::FILE* file) { return std::fflush(file) == 0 && _commit(_fileno(file)) == 0; }

bool replace_file(const std::string& from, const std::string& to) {
  const std::wstring source = native_path(from), target = native_path(to);
  if (MoveFileExW(source.c_str(), target.c_str(), MOVEFILE_REPLACE_EXISTING)) return true;
  errno = is_missing(GetLastError()) ? ENOENT : EACCES;
  return false;
}

void remove_file(const std::string& path) { DeleteFileW(native_path(path).c_str()); }

FileView map_file(const std::string& path) {
  const Handle file = open_existing(path, GENERIC_READ);
  if (!file) fail_to_open(path);
  check(GetFileType(file.value) == FILE_TYPE_DISK, "cannot open '{}': it is not a regular file", path);
  BY_HANDLE_FILE_INFORMATION status{};
  FILE_BASIC_INFO times{};
  if (!GetFileInformationByHandle(file.value, &status) ||
      !GetFileInformationByHandleEx(file.value, FileBasicInfo, &times, sizeof times)) {
    fail_to_open(path);
  }
  check(!(status.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY), "cannot open '{}': it is a folder", path);
  const uint64_t size = joined(status.nFileSizeHigh, status.nFileSizeLow);
  check(size <= PTRDIFF_MAX, "'{}' is too large for this system", path);

  // FAT has no time of change, and keeps that of the last write to two seconds.
  const int64_t changed = std::max(times.ChangeTime.QuadPart, times.LastWriteTime.QuadPart);
  FileView view{.version = format_text("{}:{}:{}:{}", status.dwVolumeSerialNumber,
                                       joined(status.nFileIndexHigh, status.nFileIndexLow), size, changed)};
  if (size) {
    const Handle mapping{CreateFileMappingW(file.value, nullptr, PAGE_READONLY, 0, 0, nullptr)};
    const void* start = mapping ? MapViewOfFile(mapping.value, FILE_MAP_READ, 0, 0, size) : nullptr;
    if (!start) fail_to_open(path);
    view.bytes = {static_cast<const std::byte*>(start), static_cast<size_t>(size)};
  }
  return view;
}

void unmap_file(std::span<const std::byte> bytes) {
  if (!bytes.empty()) UnmapViewOfFile(bytes.data());
}

void release_file_pages(std::span<const std::byte> range) {
  // Unlocking pages that are not locked takes them out of the working set.
  VirtualUnlock(const_cast<std::byte*>(range.data()), range.size());
}

void* map_pages(size_t bytes) {
  return VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void unmap_pages(void* start, size_t) { VirtualFree(start, 0, MEM_RELEASE); }

void prefer_huge_pages(void*, size_t) {}  // they take a privilege that programs seldom have

void trim_heap() {}

void* open_library(const std::string& path) {
  // A bare name is searched for. With a path, the library's own folder serves its dependencies.
  const bool bare = path.find_first_of(path_separators) == std::string::npos;
  const std::wstring name = bare ? to_utf16(path) : native_path(path);
  void* library = LoadLibraryExW(name.c_str(), nullptr, bare ? 0 : LOAD_WITH_ALTERED_SEARCH_PATH);
  if (!library) fail(ErrorCode::fail, "cannot load the library '{}': {}", path, reason_for(GetLastError()));
  return library;
}

void* find_symbol(void* library, const char* name) {
  return reinterpret_cast<void*>(
      GetProcAddress(library ? static_cast<HMODULE>(library) : GetModuleHandleW(nullptr), name));
}

void stay_loaded() {
  HMODULE module;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     reinterpret_cast<const wchar_t*>(&stay_loaded), &module);
}

int process_id() { return static_cast<int>(GetCurrentProcessId()); }

int64_t coarse_milliseconds() { return static_cast<int64_t>(GetTickCount64()); }

std::tm local_time(std::time_t time) {
  std::tm local{};
  localtime_s(&local, &time);
  return local;
}

void on_fork(void (*)(), void (*)(), void (*)()) {}

bool has_arm_dot_product() { return IsProcessorFeaturePresent(PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE) != 0; }

bool has_arm_int8_matrices() {
  // Older SDKs name neither. Windows reported SVE's form of the instructions first, which implies NEON's.
  constexpr DWORD neon_i8mm = 66, sve_i8mm = 57;
  return IsProcessorFeaturePresent(neon_i8mm) != 0 || IsProcessorFeaturePresent(sve_i8mm) != 0;
}

bool saves_avx512_on_demand() { return false; }

}  // namespace lissom::os

#endif
