#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/file.h>

#include <cstdlib>
#include <fstream>

#include "cache/build_id.h"
#include "cache/model_cache.h"

namespace fusewright::cache {
namespace {

namespace fs = std::filesystem;

/// Keeps every test of the program out of the user's cache.
class TemporaryCache : public testing::Environment {
 public:
  void SetUp() override {
    ASSERT_NE(mkdtemp(path_.data()), nullptr);
    setenv("FUSEWRIGHT_CACHE_DIR", path_.c_str(), 1);
  }
  void TearDown() override { fs::remove_all(path_); }

 private:
  std::string path_ = fs::temp_directory_path() / "fusewright-XXXXXX";
};
const testing::Environment* const kTemporaryCache = testing::AddGlobalTestEnvironment(new TemporaryCache);

class CacheTest : public testing::Test {
 protected:
  CacheTest() {
    for (size_t index = 0; index < content.size(); ++index) content[index] = static_cast<std::byte>(index);
  }

  ModelCache open(std::string_view identity = "model") const { return {folder, identity, false, 2}; }
  void store(double seconds = 1) const {
    ModelCache cache = open();
    cache.save_during([&] { cache.add(key, content, seconds); });
  }
  fs::path only_file() const {
    const fs::path model = fs::directory_iterator(folder.path())->path();
    EXPECT_EQ(std::distance(fs::directory_iterator(model), fs::directory_iterator()), 1);
    return fs::directory_iterator(model)->path();
  }

  const Folder folder{Folder(std::nullopt).path() / testing::UnitTest::GetInstance()->current_test_info()->name()};
  const Digest key = digest_of("key");
  std::vector<std::byte> content = std::vector<std::byte>(128);
};

TEST(Cache, TheBuildHasAnId) { EXPECT_GE(build_id().size(), 8); }

TEST(Cache, ADigestSeesEveryPieceAndNotTheThreads) {
  std::vector<std::byte> bytes(300'001);
  const Digest zeros = digest_of(bytes, 1);
  EXPECT_EQ(digest_of(bytes, 3), zeros);
  for (const size_t index : {0, 65'535, 65'536, 300'000}) {
    bytes[index] = std::byte{1};
    EXPECT_NE(digest_of(bytes, 3), zeros) << index;
    bytes[index] = {};
  }
}

TEST_F(CacheTest, FindsAnEntryOnlyUnderItsKeyAndIdentity) {
  store();
  ModelCache cache = open();
  EXPECT_TRUE(std::ranges::equal(cache.find(key).value(), content));
  EXPECT_FALSE(cache.find(digest_of("other")));
  EXPECT_FALSE(open("other").find(key));
}

TEST_F(CacheTest, KeepsNothingThatIsQuicklyMade) {
  store(0.001);
  EXPECT_FALSE(exists(folder.path()));
}

TEST_F(CacheTest, NoDamagedByteOrTruncationGivesOtherContent) {
  store();
  const fs::path path = only_file();
  const std::string intact(MappedFile(path).bytes());
  const auto is_missing_or_right = [&](const std::string& damaged) {
    std::ofstream(path) << damaged;
    ModelCache cache = open();
    const std::optional<Bytes> found = cache.find(key);
    return !found || std::ranges::equal(*found, content);
  };
  for (size_t index = 0; index < intact.size(); ++index) {
    std::string flipped = intact;
    flipped[index] ^= 0x40;
    EXPECT_TRUE(is_missing_or_right(flipped)) << index;
    EXPECT_TRUE(is_missing_or_right(intact.substr(0, index))) << index;
  }
  store();
  EXPECT_TRUE(open().find(key));
}

TEST_F(CacheTest, LeavesAPackToALivingWriterAndTakesOverFromADeadOne) {
  store();
  const fs::path pack = only_file();
  const fs::path partial = fs::path(pack) += "-partial";
  fs::rename(pack, partial);
  fs::resize_file(partial, 10'000);
  const int writer = ::open(partial.c_str(), O_WRONLY | O_CLOEXEC);
  ASSERT_EQ(flock(writer, LOCK_EX), 0);
  store();
  EXPECT_EQ(only_file(), partial);

  close(writer);
  store();
  EXPECT_EQ(only_file(), pack);
  EXPECT_TRUE(open().find(key));
}

}  // namespace
}  // namespace fusewright::cache
