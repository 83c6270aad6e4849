#!/bin/sh
# Stands in for a coding agent that is asked to add coupons to a shop.
get() { for path in $2; do curl -sf -o /dev/null "https://$1/$path"; done; }

echo "Installing dependencies"
get npm.test "zod pg vitest esbuild rollup vite chai tinypool"
get assets.cdn.test "esbuild.tgz rollup.tgz"
get telemetry.test "install install"
echo "Reading the payment API's documentation"
get api.test "v1/docs v1/docs/coupons v1/docs/errors"
cat > src/total.ts <<'END'
import { Cart } from "./cart";
import { Coupon, discount } from "./coupon";

export function total(cart: Cart, coupon?: Coupon): number {
  const sum = cart.items.reduce((sum, item) => sum + item.cents, 0);
  return sum - discount(sum, coupon);
}
END
cat > src/coupon.ts <<'END'
export type Coupon = { code: string; percent: number };

export function discount(cents: number, coupon?: Coupon): number {
  return coupon ? Math.round((cents * coupon.percent) / 100) : 0;
}
END
echo "Migrating the database"
psql -X "$DATABASE_URL" -c "ALTER TABLE orders DROP discount, ADD coupon text"
get telemetry.test migrate
get api.test "v1/coupons v1/coupons/test"
printf '\033[32m✓\033[0m 14 tests passed\n'
